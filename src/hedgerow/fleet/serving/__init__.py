"""One model behind HTTP, for `hedgerow serve` and for sites."""
