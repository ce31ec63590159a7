"""An undo on a real server leaves what the other commands alone would have left, or changes nothing."""

import time
from random import Random

import pytest
from redis_server.keyspace import REDIS, TOP, effects, sides

from evoundo.model.errors import InputError
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.plan import Step
from evoundo.resources.redis.merge.lists import merged

FAR = 4_000_000_000_000
QUEUE = "XADD s 1-0 a 1; XADD s 2-0 b 2; XADD s 3-0 c 3; XGROUP CREATE s g 0; XREADGROUP GROUP g w COUNT 2 STREAMS s >"

# What there is, the change, and what happens later.
CLEAN = [
    ("HSET h a 1 b 2", "HSET h a 9 c 3; HDEL h b", "HSET h d 4"),
    ("", "HSET h a 1", "HSET h b 2"),
    ("", "HSET h a 1; SADD s a; RPUSH l a; XADD x * a 1", ""),
    (f"HSET h a 1; PEXPIREAT h {FAR}", "DEL h", "HSET h b 2"),
    (f"HSET h a 1; PEXPIREAT h {FAR}", "HSET h b 2; HDEL h a", ""),
    ("", f"HSET h a 1; PEXPIREAT h {FAR}", "HSET other b 2"),
    ("SADD s a b", "SREM s a; SADD s c", "SADD s d; SREM s b"),
    ("ZADD z 0.1 a inf b", "ZINCRBY z 0.2 a; ZREM z b", "ZADD z -1e300 c"),
    (f"SET k old PXAT {FAR}", "SET k new", ""),
    ("SET k old", f"PEXPIREAT k {FAR}", "SET k later KEEPTTL"),
    ("SET k old", "SET k new", f"PEXPIREAT k {FAR}"),
    ("SET k old", "DEL k; RPUSH k a", ""),
    ("HSET a f 1; SET b old", "RENAME a b", "SET c 1"),
    ("SETBIT b 7 1", "SETBIT b 8000 1", ""),
    ("RPUSH l a b", "RPUSH l x", "RPUSH l y x; LPUSH l x"),
    ("RPUSH l a b c", "LPUSH l x", "LPUSH l y; RPOP l"),
    ("RPUSH l a b c", "RPOP l", "RPUSH l d"),
    ("RPUSH l a b c", "LPOP l", "LPUSH l d"),
    ("RPUSH l a b c", "LTRIM l 1 1", "RPUSH l d; LPUSH l e"),
    ("RPUSH l a b c", "LSET l 1 x", "LPUSH l d; RPUSH l e"),
    ("RPUSH l a", "LSET l 0 x", "LPUSH l d; RPUSH l e"),
    ("RPUSH l a b a b", "LINSERT l AFTER b x; LREM l -1 a", "RPUSH l c"),
    ("RPUSH l x", "RPUSH l x", "RPUSH l x"),
    ("RPUSH l a b", "RPUSH l c", "LREM l 0 c"),
    ("RPUSH l a b", "DEL l", "RPUSH l c"),
    ("RPUSH l ok a ok b", "RPUSH l ok", "RPUSH l c ok; LPOP l 2"),
    ("RPUSH l a ok b ok", "LPUSH l ok; LTRIM l 0 3", "LPUSH l c ok"),
    (f"HSET h a 1; PEXPIREAT h {FAR}", f"HSET h a 2; PEXPIREAT h {FAR + 1}", f"HSET h b 1; PEXPIREAT h {FAR + 2}"),
    (QUEUE, "XADD s * d 4", "XACK s g 1-0"),
    (QUEUE, "XDEL s 1-0", "XADD s 9-0 d 4; XACK s g 2-0"),
    (f"{QUEUE}; XDEL s 2-0; PEXPIREAT s {FAR}", "XTRIM s MAXLEN 0", ""),
    (QUEUE, "XACK s g 1-0; XREADGROUP GROUP g v STREAMS s >", "XADD s 9-0 d 4"),
    (QUEUE, "XGROUP DESTROY s g; XGROUP CREATE s h $", "XADD s 9-0 d 4"),
    (f"{QUEUE}; XGROUP CREATE e g $ MKSTREAM; ZADD z 1 a", "FLUSHALL", "SET later 1; XADD s 9-0 d 4"),
]
CONFLICTS = [
    ("SET n 1", "INCR n", "INCR n", "n"),
    ("HSET h a 1 b 1", "HINCRBY h a 1", "HINCRBY h a 1", "h/a"),
    ("ZADD z 1 a", "ZADD z 2 a", "ZADD z 3 a", "z/a"),
    ("HSET h a 1 b 1", "HSET h a 2", "HDEL h a", "h/a"),
    ("HSET h a 1 b 1", "HDEL h a", "DEL h", "h"),
    ("HSET h a 1", "HSET h b 2", "SET h text", "h"),
    ("SET k old", "DEL k", "SET k later", "k"),
    ("SET k old", "DEL k; RPUSH k a", "RPUSH k b", "k"),
    ("SET k old", "EXPIRE k 1000", "EXPIRE k 5000", "k/~expiry"),
    ("HSET a f 1", "RENAME a b", "HSET b g 2", "b"),
    ("", "SET a 'an instruction of some length'", "RENAME a b", "a"),
    ("HSET a name Sam", "HSET a city Oslo", "RENAME a b", "a"),
    ("RPUSH l x", "RPUSH l x", "LPOP l", "l"),
    ("", "RPUSH l x", "RPUSH l y x", "l"),
    ("RPUSH l x a b", "RPUSH l x", "LPOP l 3; RPUSH l c b", "l"),
    ("RPUSH l a b", "RPUSH l x", "RPUSH l c d x; LTRIM l -3 -1", "l"),
    ("RPUSH l a b c", "LSET l 1 x", "LSET l 1 y", "l"),
    ("RPUSH l c a c", "RPUSH l a", "LPOP l; RPUSH l a c c c a b", "l"),
    ("RPUSH l a ok", "RPUSH l ok", "LPOP l 3; RPUSH l b ok ok c", "l"),
    ("RPUSH l ok a ok", "RPUSH l ok", "RPOP l; RPUSH l b c ok", "l"),
    ("RPUSH l a ok", "RPOP l", "RPUSH l b ok", "l"),
    (f"SET k 1 PXAT {FAR}", f"PEXPIREAT k {FAR + 1}", f"PEXPIREAT k {FAR + 2}", "k/~expiry"),
    ("RPUSH l a b c", "RPOPLPUSH l l", "LPOP l", "l"),
    (QUEUE, "XGROUP CREATE s h 0", "XREADGROUP GROUP h w STREAMS s >", "s/group:h"),
]


@pytest.mark.parametrize(("start", "script", "later"), CLEAN)
def test_an_undo_keeps_later_work(keys, start, script, later):
    expected = keys.after(f"{start}; {later}") if start or later else {}
    keys.after(start)
    change = keys.change(script)
    keys(later)
    assert keys.undo(change) == []
    assert keys.contents() == expected


@pytest.mark.parametrize(("start", "script", "later", "place"), CONFLICTS)
def test_later_work_at_the_same_place_is_a_conflict(keys, start, script, later, place):
    keys(start)
    change = keys.change(script)
    keys(later)
    now = keys.contents()
    assert keys.undo(change) == [place]
    assert keys.contents() == now


@pytest.mark.parametrize(("way", "value"), [("keep-later", "newer"), ("force", "old")])
def test_the_ways_on(keys, way, value):
    expected = keys.after(f"SET k {value}; HSET h a {value} b old; RPUSH l a {value} c d")
    keys.after("SET k old; HSET h a old b old; RPUSH l a old c")
    change = keys.change("SET k new; HSET h a new b new; LSET l 1 new")
    keys("SET k newer; HSET h a newer; LSET l 1 newer; RPUSH l d")
    assert keys.undo(change, way) == ["h/a", "k", "l"]
    assert keys.contents() == expected


def test_any_bytes_can_be_names_and_values(keys):
    names = [b"", b"a/b", b"~expiry", b"~x41", b"\xff\x00 \n", b"* ", "é#%23".encode(), b"group:x"]
    keys([("HSET", name, field, name + b"\xc3") for name in names for field in names])
    expected = keys.contents()
    change = keys.change([("HSET", name, field, b"\xa9") for name in names for field in names])
    assert len(effects(change)) == len(names) ** 2 and all(place.isprintable() for place in effects(change))
    assert all(REDIS.merger.value_at(TOP, sides(change)[1], place) == "\\xa9" for place in effects(change))
    assert keys.undo(change) == [] and keys.contents() == expected


def test_effects_name_fields_items_and_expiry(keys):
    keys("HSET user city Porto; RPUSH l a b; SADD s a; SET mood calm; SET t 1; XADD x 1-0 a 1; PFADD p a b")
    script = "HSET user city Oslo; RPUSH l c; LPOP l; SADD s b; DEL mood; EXPIRE t 99; XADD x 2-0 a 1; PFCOUNT p"
    assert effects(keys.change(script)) == {
        "user/city": "modified",
        "l/0": "deleted",
        "l/1": "created",
        "s/b": "created",
        "mood": "deleted",
        "t/~expiry": "created",
        "x/2-0": "created",
    }


def test_a_sketch_comes_back_with_its_count(keys):
    keys("PFADD p a b; PFCOUNT p")
    change = keys.change("PFADD p c")
    assert keys("PFCOUNT p") == 3
    assert keys.undo(change) == [] and keys("PFCOUNT p") == 2


def test_json_in_a_string_or_a_field_merges_by_key(keys):
    def write(text):
        return f"SET k '{text}'; HSET h f '{text}'"

    expected = keys.after(write('{"a": 1, "b": 2}'))
    keys(write('{"a": 1, "b": 1}'))
    change = keys.change(write('{"a": 2, "b": 1}'))
    keys(write('{"a": 2, "b": 2}'))
    assert keys.undo(change) == [] and keys.contents() == expected


def test_a_stream_that_is_rebuilt_keeps_its_last_id(keys):
    keys(QUEUE)
    change = keys.change("XDEL s 1-0")
    keys("XADD s 50-0 d 4; XDEL s 50-0")
    assert keys.undo(change) == []
    assert keys.client.xinfo_stream("s")["last-generated-id"] == b"50-0"


def test_an_id_from_the_copy_is_committed_behind_a_later_one_unless_a_group_would_miss_it(keys):
    keys(QUEUE)
    change = keys.change("XADD s 5-0 new 1")
    expected = keys.after(f"{QUEUE}; XADD s 5-0 new 1; XADD s 9-0 later 1")
    keys.after(f"{QUEUE}; XADD s 9-0 later 1")
    assert keys.rebase(change) == [] and keys.contents() == expected
    keys.after(f"{QUEUE}; XADD s 9-0 later 1; XREADGROUP GROUP g w STREAMS s >")
    assert keys.rebase(change) == ["s/5-0"]


@pytest.mark.parametrize(
    ("script", "places"),
    [
        *(("INCR n", ["n"]), ("HINCRBY h n 1", ["h/n"]), ("ZINCRBY z 1 a", ["z/a"]), ("RPUSH l x", ["l"])),
        ("SET n text; HSET h f text; SADD s a; DEL l", []),
    ],
)
def test_a_count_or_a_push_that_another_client_made_too_is_not_taken_for_done(keys, script, places):
    keys("SET n 1; HSET h n 1; RPUSH l a")
    assert keys.rebase(keys.change(script)) == places


# What there is, the change, what happens before the time is up, what happens after it, and what the undo leaves.
EXPIRING = [
    ("", "SET k new PX {}", "", "", ""),
    ("", "SET k new PX {}", "", "SET k later", "SET k later"),
    ("SET k old PX {}", "DEL k", "", "", ""),
    ("SET k old PX {}", "PERSIST k", "", "", ""),
    ("SET k old PX {}", "SET k new", "", "", ""),
    ("SET k old", "SET k new PX {}", "", "", "SET k old"),
    ("HSET k a 1; PEXPIRE k {}", "HSET k a 2", "", "", ""),
    ("HSET k a 1 b 1; PEXPIRE k {}", "HDEL k a", "", "HSET k c 1", "HSET k c 1"),
    ("HSET k a 1; PEXPIRE k {}", "HSET k a 2", f"PEXPIREAT k {FAR}", "", f"HSET k a 1; PEXPIREAT k {FAR}"),
]


def test_a_key_that_expires_is_no_change_and_no_conflict_and_never_comes_back(keys):
    def of(column, number):
        return EXPIRING[number][column].replace(" k", f" k{number}").format(500)

    def all_of(column):
        return "; ".join(of(column, number) for number in range(len(EXPIRING)))

    expected = keys.after(all_of(4))
    keys.after(all_of(0))
    change = keys.change(all_of(1))
    keys(all_of(2))
    assert len(effects(change)) == len(EXPIRING)
    earlier = keys.image()
    time.sleep(0.55)
    assert REDIS.merger.same(earlier, keys.image())
    keys(all_of(3))
    assert keys.undo(change) == [] and keys.contents() == expected


def test_a_key_with_the_same_value_after_its_time_may_be_a_later_one(keys):
    change = keys.change("SET lock 1 PX 300")
    time.sleep(0.35)
    keys("SET lock 1 EX 60")
    assert keys.undo(change) == ["lock"]


def test_the_expiry_of_a_field_is_kept(keys):
    if not keys("COMMAND INFO HPEXPIREAT")[0]:
        pytest.skip("needs Redis 7.4")
    keys(f"HSET h a 1 b 2 c 3; HPEXPIREAT h {FAR} FIELDS 1 a; HPEXPIRE h 300 FIELDS 1 b")
    change = keys.change("DEL h")
    time.sleep(0.35)
    assert keys.undo(change) == []
    assert keys("HPEXPIRETIME h FIELDS 3 a b c") == [FAR, -2, -1]


def test_a_value_of_a_module_comes_back_as_it_was(keys):
    if not keys("COMMAND INFO VADD")[0]:
        pytest.skip("needs Redis 8")
    keys(f"VADD v VALUES 2 1 0 a; VADD v VALUES 2 0 1 b; PEXPIREAT v {FAR}")
    change = keys.change("DEL v")
    REDIS.client.replay(keys.server, *reversed(sides(change)))
    assert keys("VSIM v VALUES 2 0 1") == [b"b", b"a"] and keys("PEXPIRETIME v") == FAR


def test_ignored_keys_fields_and_expiry_are_no_part_of_a_change(keys):
    keys("SET session:1 a; HSET user seen 1 city Porto; SET kept 1")
    before = keys.image()
    keys("SET session:1 b; SET session:a/b c; HSET user seen 2 city Oslo; EXPIRE kept 99")
    ignored = IgnoredPlaces(tuple((True, one) for one in [("session:*",), ("user", "seen"), ("*", "~expiry")]))
    tracked = REDIS.merger.with_ignored_from(TOP, before, after := keys.image(), ignored)
    assert [one.address for one in REDIS.merger.differences(TOP, tracked, after)] == ["@cache#user/city"]


def test_a_plan_can_name_single_places(keys):
    keys("HSET h a 1 b 1; RPUSH l a b; SET k 1 EX 99")
    before = keys.image()
    keys("HSET h a 2 b 2; RPUSH l c d")
    steps = [
        *(Step("restore", f"{TOP}#{place}") for place in ("h/a", "l/2")),
        *(Step("remove", f"{TOP}#{place}") for place in ("l/0", "k/~expiry")),
        Step("set", f"{TOP}#h/c", "3"),
    ]
    result = REDIS.merger.run_steps(TOP, steps, before, keys.image())
    keys.after("HSET h a 1 b 2 c 3; RPUSH l b d; SET k 1")
    assert REDIS.merger.same(result, keys.image())
    with pytest.raises(InputError, match="takes text"):
        REDIS.merger.run_steps(TOP, [Step("set", f"{TOP}#l/0", "x")], before, before)


def drawn(random, mark):
    """A command. With a mark of its own, it touches no member that another such command does."""
    one, number = f"{mark}{random.randrange(3)}", random.randrange(100)
    return random.choice(
        [
            *(f"SET {one} {number}", f"DEL {one}", f"PEXPIREAT {one} {FAR + number}", f"APPEND {one} x"),
            *(f"HSET h {one} {number}", f"HDEL h {one}", f"SADD s {one}", f"SREM s {one}"),
            *(f"ZADD z {number / 7} {one}", f"ZREM z {one}", f"LREM l 0 {one}"),
            *(f"LPUSH l {one}", f"RPUSH l {one}", f"XDEL x {number % 4 + 1}-{int(mark == 'a')}"),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_end_as_if_the_change_had_not_been_made(keys, seed):
    random, refused = Random(seed), 0
    steady = "HSET h . 1; SADD s .; ZADD z 0 .; RPUSH l .; " + "; ".join(
        f"XADD x {time}-{part} f 1" for time in range(1, 5) for part in (0, 1)
    )
    for _ in range(ROUNDS := 12):
        start = "; ".join([steady, *(drawn(random, random.choice("ab")) for _ in range(12))])
        script, later = ("; ".join(drawn(random, mark) for _ in range(5)) for mark in "ab")
        expected = keys.after(f"{start}; {later}")
        keys.after(start)
        change = keys.change(script)
        keys(later)
        now = keys.contents()
        conflicts = keys.undo(change)
        refused += bool(conflicts)
        assert conflicts in ([], ["l"])
        found = keys.contents()
        if found != (now if conflicts else expected):  # where both add at one spot, either order is right
            assert sorted(found.pop(b"l")[1]) == sorted(expected.pop(b"l")[1]), (start, script, later)
            assert found == expected
    assert refused < ROUNDS / 3


def test_a_pushed_item_is_taken_out_of_a_busy_queue_or_it_is_a_conflict():
    """Each item knows who pushed it. With pushes alone since, the merge cannot be mistaken about that."""
    random, merges = Random(0), 0
    for _ in range(2000):
        before = random.choices("abc", k=random.randrange(5))
        front, behind, pushed = (random.choices("abc", k=random.randrange(low, 3)) for low in (0, 0, 1))
        after = random.choice([before + pushed, pushed + before])
        result, reason = merged(after, before, front + after + behind, forward=False)
        assert reason or result == front + before + behind
        merges += not reason
    assert merges > 1500
