"""The colours of the cell types, in pictures and in exported files."""

Colour = tuple[int, int, int]
# They stay apart under each kind of colour blindness.
TYPE_COLOURS: dict[str, Colour] = {
    "tumour": (230, 115, 0),
    "lymphocyte": (80, 180, 255),
    "stroma": (95, 95, 95),
    "dead": (255, 240, 70),
    "epithelium": (30, 30, 200),
}
OTHER_COLOUR: Colour = (170, 170, 170)
