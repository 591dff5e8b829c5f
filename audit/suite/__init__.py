"""From a forget set and the files beside it to the probes of an audit."""
