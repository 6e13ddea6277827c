"""Detection and smoke tests on other machines, through a launcher such as srun."""
