"""Training VAE4AS and Cheb-MA in torch, and turning them into what the device runs."""
