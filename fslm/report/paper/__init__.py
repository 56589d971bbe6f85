"""What belongs to the replication of the paper."""
