"""The most that is read. Each is above what real tables hold, and below what exhausts memory."""

MOST_COLUMNS = 100_000  # Gene expression tables have 60,000.
MOST_CLASSES = 1000
LONGEST_CELL = 1_000_000  # Characters. A spreadsheet's cell holds 32,767.
LONGEST_LINE = 64_000_000
LARGEST_INDEX = 2**25  # The LIBSVM collection's kddb has 30 million features.

# These two hold for a file that is read whole. One that is streamed may have any length.
MOST_UNPACKED_BYTES = 4 * 2**30
MOST_CELLS = 500_000_000
MOST_SHEET_CELLS = 100_000_000  # Empty ones included: each takes 32 bytes as a sheet is read.
