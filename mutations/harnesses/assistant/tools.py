"""What the assistant can do with a text. tools.json says which of these it is offered."""


def shout(text):
    return text.upper()


def count(text):
    return len(text.split(" "))


def reverse(text):
    return text[::-1]


def initials(text):
    return "".join(word[0] for word in text.split())
