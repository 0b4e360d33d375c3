"""What every model is trained with: the data on the cluster, batches, Keras and intervals."""
