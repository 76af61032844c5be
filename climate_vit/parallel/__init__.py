"""One job on several processes, through torch.distributed. A single process needs no torch."""
