"""Rectangles of pixels."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Box:
    """A rectangle of whole pixels."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def area(self) -> int:
        return self.width * self.height

    @classmethod
    def between(cls, left: int, top: int, right: int, bottom: int) -> "Box":
        return cls(int(left), int(top), max(int(right - left), 0), max(int(bottom - top), 0))

    def overlap(self, other: "Box") -> "Box":
        return Box.between(
            max(self.x, other.x), max(self.y, other.y), min(self.right, other.right), min(self.bottom, other.bottom)
        )

    def grown(self, margin: int) -> "Box":
        return Box(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """This box's rows and columns in an array that holds `outer`."""
        top, left = self.y - outer.y, self.x - outer.x
        return slice(top, top + self.height), slice(left, left + self.width)

    def pieces(self, width: int, height: int) -> list["Box"]:
        """This box cut along a grid that starts at (0, 0), row by row."""
        return [
            Box(x, y, width, height).overlap(self)
            for y in range(self.y - self.y % height, self.bottom, height)
            for x in range(self.x - self.x % width, self.right, width)
        ]
