import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence, unpack_sequence

from embedlab.tagger.kernels import label_scores
from embedlab.tagger.network import Network


@pytest.mark.parametrize(("dim", "labels", "scale"), [(8, 1, 1), (24, 7, 8), (96, 131, 1)])
@torch.no_grad()
def test_the_network_and_its_kernel_match_a_packed_bidirectional_lstm(dim, labels, scale):
    torch.manual_seed(0)
    network, table = Network(dim, labels), torch.randn(50, dim)
    network.norm.weight.normal_(std=scale)  # a large scale saturates the gates
    network.norm.bias.normal_()
    lengths = [5, 1, 19, 4, 2, 3, 8, 7, 6]
    ids = torch.randint(50, (sum(lengths), 3), dtype=torch.int32)
    vectors = table[ids].sum(dim=1)

    plain = torch.nn.LSTM(dim, dim, bidirectional=True)
    forward, backward = (lstm.state_dict() for lstm in network.lstms)
    plain.load_state_dict(forward | {f"{name}_reverse": t for name, t in backward.items()})
    words = network.norm(vectors)
    states, _ = plain(pack_sequence(words.split(lengths), enforce_sorted=False))
    expected = network.output(torch.cat([words, torch.cat(unpack_sequence(states))], dim=1))

    np.testing.assert_allclose(network(vectors, torch.tensor(lengths)), expected, atol=1e-5)
    arrays = network.arrays(table)
    compiled = [label_scores(sentence.numpy(), *arrays) for sentence in ids.split(lengths)]
    np.testing.assert_allclose(np.concatenate(compiled), expected, atol=1e-4)
