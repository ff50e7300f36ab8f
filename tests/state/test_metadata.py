from smogcast.state import metadata
from smogcast.state.store import Store


def test_key_returns_its_default_until_a_value_is_stored():
    with Store() as store:
        assert metadata.WATERMARK.get(store) is None
        assert metadata.WATERMARK.get_or(store, 7) == 7
        metadata.WATERMARK.set(store, 0)
        assert metadata.WATERMARK.get_or(store, 7) == 0
        assert store.get_metadata("sealed") == 0


def test_mutating_a_default_does_not_change_the_key():
    with Store() as store:
        metadata.WEATHER_SITES.get(store).append([52.0, 5.0])
        assert metadata.WEATHER_SITES.get(store) == []


def test_key_names_are_unique():
    names = [key.name for key in vars(metadata).values() if isinstance(key, metadata.MetadataKey)]
    assert len(set(names)) == len(names)
