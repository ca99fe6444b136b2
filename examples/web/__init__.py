"""One page on which a person watches an agent and answers it. See docs/web.md."""
