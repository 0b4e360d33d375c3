"""The weather at a mesh's nodes: screened, with its gaps filled and its biases adjusted."""
