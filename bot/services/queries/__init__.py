"""Read-only queries on a `ModelSnapshot`, which `SnapshotService` runs."""
