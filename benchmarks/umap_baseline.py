"""UMAP and HDBSCAN with BERTopic's settings, in an environment of their own.

The argument is a file of embeddings, and each row's cluster is printed as JSON. -1 means none.
"""

import json
import sys
import warnings

import numpy as np
from hdbscan import HDBSCAN
from umap import UMAP

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    reducer = UMAP(n_neighbors=15, n_components=5, min_dist=0, metric="cosine", random_state=0)
    reduced = reducer.fit_transform(np.load(sys.argv[1]))
    print(json.dumps(HDBSCAN(min_cluster_size=10).fit_predict(reduced).tolist()))
