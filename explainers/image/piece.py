"""PIECE (Kenny and Keane, AAAI 2021): make a query's exceptional features normal for the target, and render them."""

import time
from collections.abc import Sequence

import torch

from datamodules.messages import require
from explainers.cvc.queries import Queries
from explainers.image.classifiers.classifier import ImageClassifier
from explainers.image.classifiers.penultimate import Penultimate
from explainers.image.hurdle import Hurdle, exceptional_changes
from explainers.image.method import NO_IMAGE_IN_TARGET, ImageQuery, stacked, to_array, to_bytes
from explainers.image.records import ImageCounterfactual, Semifactual
from explainers.image.training_images import members_by_class
from lightning_modules.networks.dcgan import Generator

INVERSION_RATE, MOST_INVERSION_STEPS = 0.1, 1000
PATIENCE, LEAST_GAIN = 50, 0.01
RENDERING_RATE, RENDERING_STEPS = 0.01, 300


class Piece:
    """Takes one query at a time: hundreds of descent steps would magnify a batch's rounding into other images."""

    def __init__(self, classifier: ImageClassifier, generator: Generator, training: torch.Tensor) -> None:
        features = Penultimate.of(classifier)
        require(
            features,
            "PIECE needs a network that ends in a linear layer. For a black box, use --method cvc or nearest.",
        )
        assert features is not None
        self.classifier, self.features = classifier, features
        self.generator = generator.float().eval().requires_grad_(False).to(classifier.hardware.device)
        seen = features.of_bytes(training)
        predicted = features.head(seen).argmax(dim=1)
        members = (seen[places].cpu().numpy() for places in members_by_class(predicted, classifier.class_count))
        self.hurdles = [[Hurdle.fit(column) for column in rows.T] if len(rows) else None for rows in members]
        self.inversion_seconds = 0.0

    def failure(self, query: ImageQuery) -> str:
        if self.hurdles[query.target] is None:
            return NO_IMAGE_IN_TARGET
        return "The image that PIECE rendered is not in the target class."

    def search(self, queries: Sequence[ImageQuery]) -> list[list[ImageCounterfactual]]:
        with torch.inference_mode(False), torch.enable_grad(), self.classifier.hardware.exactly():
            return [self._search(stacked([query])) for query in queries]

    def _search(self, query: Queries) -> list[ImageCounterfactual]:
        source, target = int(query.sources), int(query.targets)
        hurdles = self.hurdles[target]
        if hurdles is None:
            return []
        started = time.perf_counter()
        latent = self.invert(query.inputs / 255, query.normal_draws(self.generator.latent_size))
        self.inversion_seconds += time.perf_counter() - started

        states = [self.features(query.inputs / 255)[0]]
        weights = self.features.head.weight[target].cpu().numpy()
        for place, value in exceptional_changes(states[0].cpu().numpy(), hurdles, weights):
            states.append(states[-1].clone())
            states[-1][place] = value
        kept = (self.features.head(torch.stack(states)).argmax(dim=1) == source).tolist()
        before_flip = max(0, [*kept, False].index(False) - 1)

        pixels = to_bytes(self.render(latent, torch.stack([states[-1], states[before_flip]])))
        probabilities = self.classifier.probabilities(pixels)
        valid, semifactual = self.classifier.decision.wins(
            probabilities, torch.cat([query.targets, query.sources])
        ).tolist()
        if not valid:
            return []
        reached = probabilities[:, target].tolist()
        semi = Semifactual(to_array(pixels[1]), reached[1]) if semifactual else None
        return [ImageCounterfactual(to_array(pixels[0]), reached[0], semifactual=semi)]

    def invert(self, image: torch.Tensor, start: torch.Tensor) -> torch.Tensor:
        """The latent whose image is nearest to the query."""
        latent = start.clone().requires_grad_()
        optimizer = torch.optim.Adam([latent], INVERSION_RATE)
        best, best_loss, earlier = start, torch.inf, torch.inf
        for step in range(1, MOST_INVERSION_STEPS + 1):
            loss = (self.generator(latent) - image).square().sum()
            if loss.item() < best_loss:
                best, best_loss = latent.detach().clone(), loss.item()
            if step % PATIENCE == 0:
                if best_loss > (1 - LEAST_GAIN) * earlier:
                    break
                earlier = best_loss
            _descend(optimizer, loss)
        return best

    def render(self, start: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        """For each row of `wanted`, an image near the query's whose features match it."""
        latents = start.repeat(len(wanted), 1).requires_grad_()
        optimizer = torch.optim.Adam([latents], RENDERING_RATE)
        for _ in range(RENDERING_STEPS):
            _descend(optimizer, (self.features(self.generator(latents)) - wanted).square().sum())
        return self.generator(latents.detach())


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
