"""The colours of the cell types, in pictures and in exported files."""

Colour = tuple[int, int, int]
# The first three are the density map's channels; all differ in lightness as well as hue.
TYPE_COLOURS: dict[str, Colour] = {
    "tumour": (220, 30, 30),
    "lymphocyte": (0, 220, 90),
    "stroma": (30, 110, 255),
    "dead": (255, 200, 0),
    "epithelium": (255, 130, 220),
}
OTHER_COLOUR: Colour = (120, 120, 120)
