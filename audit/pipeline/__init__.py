"""An audit, from its plan to its stored result."""
