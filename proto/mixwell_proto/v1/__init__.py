"""Messages generated from the `.proto` files beside them; `make stubs` renews them."""
