"""Proofs that a row is no candidate, and DOM's published grid."""
