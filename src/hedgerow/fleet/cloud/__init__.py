"""The coordinator: sites, jobs, versions and roll-outs."""
