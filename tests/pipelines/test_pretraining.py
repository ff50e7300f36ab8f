import json

import numpy as np

from smogcast.models.forecast.sequence.layers import run_layers
from smogcast.models.forecast.sequence.pretrained import load_pretrained_weights
from smogcast.pipelines.pretraining.run import prepare_corpus, pretrain_weights


def test_pretraining_is_repeatable_learns_and_gives_weights_of_the_shipped_shape(town, tmp_path):
    description = {"timezone": "Europe/Warsaw", "country": "PL", "day_utc_offset_hours": 1}
    (tmp_path / "network.json").write_text(json.dumps(description))
    (tmp_path / "sites.csv").write_text("site,latitude,longitude\nairfield,50.08,19.8\n")
    town.stations.to_csv(tmp_path / "stations.csv", index=False)
    town.readings.to_parquet(tmp_path / "observations.parquet")
    town.weather.to_parquet(tmp_path / "weather.parquet")

    def pretrain(step_count):
        samplers = prepare_corpus([tmp_path], np.random.default_rng(0))
        return samplers[0].sampler, pretrain_weights(samplers, np.random.default_rng(1), step_count)

    _, first_weights = pretrain(1)
    _, repeated_weights = pretrain(1)
    sampler, weights = pretrain(15)
    for name, array in load_pretrained_weights().items():
        assert weights[name].shape == array.shape
        assert np.array_equal(first_weights[name], repeated_weights[name])
    batch = sampler.build_batch(sampler.draw_indices(100))
    median_error = np.nanmean(np.abs(run_layers(weights, batch.samples).deciles[4] - batch.targets))
    assert median_error < 0.9 * np.nanmean(np.abs(batch.targets))
