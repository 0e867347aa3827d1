"""Every public estimator and function, on shapes and kinds of data that the races leave out."""
