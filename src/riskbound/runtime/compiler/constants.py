"""What the generated code and its callers must agree on."""

POSITION_BITS = 13  # Of a float, that `tagged` overwrites.
SQUARE = 8  # The side of the blocks that `pack_square` transposes in registers.
