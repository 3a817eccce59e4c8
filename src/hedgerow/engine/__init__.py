"""Growing trees and predicting with them: kernels over plain arrays."""
