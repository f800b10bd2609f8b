"""The stages of a run, one module each; `outsift.flow` puts them in order."""
