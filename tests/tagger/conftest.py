import pytest

from embedlab.tagger import TrainSettings, train
from tagger.corpora import toy_corpus


@pytest.fixture(scope="session")
def toy_tagger():
    return train(toy_corpus(), TrainSettings(dim=32, epochs=12))


@pytest.fixture(scope="session")
def toy_folder(toy_tagger, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tagger")
    toy_tagger.save(folder)
    return folder
