"""The tables and figures of docs/replication/README.md, from the results published beside it."""
