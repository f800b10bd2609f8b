"""What users do with a finished run."""
