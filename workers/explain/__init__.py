"""Why a flagged row stands out."""
