"""Where the line between flagged and ordinary rows is drawn."""
