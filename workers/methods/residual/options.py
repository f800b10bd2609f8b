"""`residual` has no options of its own."""

from outsift.workers.options import MethodOptions

OPTIONS = MethodOptions
