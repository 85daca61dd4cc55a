"""All that touches Ray: the runtime, the searcher and scheduler, the driver, and jobs."""
