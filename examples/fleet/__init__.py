"""Agent tasks on Temporal workers, with approvals that outlast a worker. See docs/fleet.md."""
