"""Over-tracing from the seeds (Sofka and Stewart, section VII)."""
