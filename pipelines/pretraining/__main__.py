"""python -m smogcast.pipelines.pretraining OUTPUT.npz NETWORK_DIRECTORY..."""

import logging
import sys
from pathlib import Path

import numpy as np

from ...models.concurrency import limit_blas_threads
from .run import prepare_corpus, pretrain_weights


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    output_path, *directories = map(Path, sys.argv[1:])
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    with limit_blas_threads():
        samplers = prepare_corpus(sorted(directories), np.random.default_rng(0))
        weights = pretrain_weights(samplers, np.random.default_rng(1))
    np.savez(output_path, allow_pickle=False, **weights)


if __name__ == "__main__":
    main()
