"""The jobs' kernels for an NVIDIA card, on CuPy. Nothing imports them until a job goes to a card."""
