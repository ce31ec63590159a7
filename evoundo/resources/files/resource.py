"""The row of files in the table of resources."""

from evoundo.model.resource import Driver, FileMerger, Oracle


class FileResource:
    kind, letter, largest = "file", "f", 64 << 20

    @property
    def merger(self) -> FileMerger:
        from evoundo.resources.files import merge

        return merge

    @property
    def oracle(self) -> Oracle:
        from evoundo.resources.files import oracle

        return oracle

    @property
    def driver(self) -> Driver:
        from evoundo.resources.files import driver

        return driver
