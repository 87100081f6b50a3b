"""The OR network's posteriors, beside those of pyAgrum."""

from random import Random

import pytest
from agrum import Network, random_context
from dialogue import dialogue


@pytest.mark.parametrize("seed", range(12))
def test_posteriors_equal_pyagrums_under_verdicts_and_beliefs(soapstone, seed):
    rng = Random(seed)
    context = random_context(rng, 14, size=3, components=3)
    for sample in context["samples"] if seed % 2 else []:
        first, second, third = sample["interactions"]
        first |= {"observable": rng.random() < 0.5, "next": [second["id"], third["id"]]}
        second |= {"observable": rng.random() < 0.5, "next": [third["id"]]}
    network, samples = Network(context), [sample["id"] for sample in context["samples"]]
    interactions = [one for sample in context["samples"] for one in sample["interactions"]]
    unseen = [one["id"] for one in interactions if one.get("observable", True)]
    with dialogue(soapstone, context, "--model", "or") as scheduler:
        for step in range(10):
            word = "fail" if step > 4 and rng.random() < 0.3 else "pass"
            request = {"verdicts": {unseen.pop(rng.randrange(len(unseen))): word}}
            if step % 3 == 1:
                request["beliefs"] = {
                    rng.choice(rng.choice([samples, network.elements])): rng.random()
                }
            network.tell(request)
            reply = scheduler.ask({**request, "posteriors": True})
            theirs = network.posteriors(network.elements)
            theirs |= {name: network.posteriors([name])[name] for name in reply["fitness"]}
            assert reply["exact"]
            assert reply["faulty"] | reply["fitness"] == pytest.approx(theirs, abs=1e-9, rel=0)
