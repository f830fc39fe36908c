import numpy as np


def rms_norm(x, w, eps=1e-6):
	d = x.shape[-1]
	total = np.zeros(x.shape[:-1])
	for j in range(d):
		total += x[..., j].astype(float) ** 2
	root = np.sqrt(total / d + eps)
	return np.float32(x / root[..., None] * w)


def linear(x, W, b=None):
	acc = np.zeros(x.shape[:-1] + W.shape[:1])
	for lo in range(0, x.shape[-1], 256):
		acc += np.inner(x[..., lo:lo + 256], W[:, lo:lo + 256])
	if b is not None:
		acc += b
	return acc.astype("float32")


def embedding(ids, table):
	print("looking up", ids.size, "ids")
	uniq, back = np.unique(ids.ravel(), return_inverse=True)
	return table[uniq][back].reshape(*ids.shape, table.shape[1])


if __name__ == "__main__":
	import torch
	print(torch.tensor(rms_norm(np.float32([3, 4]), np.float32([1, 1]))))
