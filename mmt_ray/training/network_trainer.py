"""Training of K runs of a network as one model, with parameters of shape (K, P), by any method."""

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from mmt_ray import dotted
from mmt_ray.arrays import Floats, Ints
from mmt_ray.data.dataset import TrainingData
from mmt_ray.errors import DivergenceError, MmtRayError
from mmt_ray.experiment import Experiment
from mmt_ray.experiment.methods import METHODS
from mmt_ray.models.dropout import OFFSET_COUNT, get_noise_table
from mmt_ray.models.members import Members
from mmt_ray.models.network import Network
from mmt_ray.training import device as devices
from mmt_ray.training.builders import build_network
from mmt_ray.training.fisher import compute_fisher
from mmt_ray.training.network import SampleLoss, get_inference_row_count, infer, to_batch
from mmt_ray.training.objectives import Baseline
from mmt_ray.training.optimizer import BatchedAdam, LossScaler, compute_noam_factor
from mmt_ray.training.predictor import NeuralPredictor
from mmt_ray.training.protocols import EpochResult, RunFailure
from mmt_ray.training.reward import Reward, Score
from mmt_ray.training.sampler import BatchSampler, BatchSequence, choose_batch_size, get_batch_seeds
from mmt_ray.training.stack import NetworkStack


class NetworkTrainer:
    """Trains runs that differ only in `grouping.PER_RUN_KEYS`, and keeps each one's best averaged parameters."""

    def __init__(self, experiments: Sequence[Experiment], data: TrainingData) -> None:
        self.experiments, self.data, first = experiments, data, experiments[0]
        self.device = devices.choose_device(first.train.device)
        self.reward = Reward(first.reward, data)
        self.objective: Baseline = dotted.load(METHODS[first.method].objective)(experiments, data, self.reward)
        self.loss = SampleLoss(data.schema.target, self.reward.metric.name)
        batch_size = choose_batch_size(first, data)
        phases = self.objective.get_phases()
        self.sampler = BatchSampler(phases, first.train.epochs, batch_size, get_batch_seeds(experiments))

        self.inputs, self.val_inputs = (to_batch(split.arrivals, self.device) for split in (data.train, data.val))
        self.labels = self.loss.labels(data.train.labels, self.device)
        weights = self.objective.get_sample_weights()  # scaled to a mean of 1, or they would tune the learning rate
        means = weights.sum((1, 2), keepdims=True) / data.train.counted.sum()
        self.sample_weights_KNT = self._to_device(weights / means).expand(len(experiments), -1, -1)

        networks = {seed: self._build_network(seed) for seed in set(get_batch_seeds(experiments))}
        vectors = {seed: parameters_to_vector(network.parameters()).detach() for seed, network in networks.items()}
        self.parameters_KP = torch.stack([vectors[each.train.seed] for each in experiments]).to(self.device)
        self.ema_parameters_KP, self.best_parameters_KP = self.parameters_KP.clone(), self.parameters_KP.clone()
        self.network = networks[first.train.seed].to(self.device).eval()
        """Provides the architecture. Its own parameters are not trained."""
        self.dtype = devices.choose_precision(first.train.precision, self.device, isinstance(self.network, Members))
        self.stack = NetworkStack(self.network, self.parameters_KP, self.dtype)
        self.stack.module.train()
        self._ema_stack = NetworkStack(self.network, self.ema_parameters_KP)
        self.optimizer = BatchedAdam(self.parameters_KP)
        self.scaler = LossScaler(len(experiments), self.device) if self.dtype == torch.float16 else None
        rates = np.repeat([getattr(each.model, "dropout", 0) for each in experiments], self.stack.member_count)
        self._dropout_rates_R = self._to_device(rates) if rates.any() else None
        self.micro_batch_size = max(batch_size, get_inference_row_count(self.device, len(experiments)))
        """Halved whenever the GPU runs out of memory. The batch of an optimizer step stays the same."""

        self.epoch, self.is_batched = 0, len(experiments) > 1
        self.best_scores: list[Score | None] = [None] * len(experiments)
        self._failures: dict[int, RunFailure] = {}

    def _build_network(self, seed: int) -> Network:
        with devices.use_seed(torch.device("cpu"), seed):
            return build_network(self.experiments[0].model, self.data.schema)

    def _to_device(self, values: Floats) -> Tensor:
        return torch.from_numpy(values.astype(np.float32)).to(self.device)

    def train_epoch(self) -> list[EpochResult | RunFailure]:
        config, losses, validations = self.experiments[0].train, [], []
        # Only networks that train alone use torch's generator.
        with devices.use_threads(config.threads), devices.disable_cudnn():
            with devices.use_seed(self.device, config.seed, self.epoch + 1):
                for batches in self.sampler.sample_epoch(self.epoch):
                    losses += self._train_batches(batches)
                    if batches.ends_phase:
                        validations.append(self._validate())
                        self.objective.end_phase(batches.phase_index, self.parameters_KP, self._compute_fisher)
            validations = validations or [self._validate()]
        self.epoch += 1
        mean_losses = torch.stack(losses).mean(0).tolist() if losses else [0.0] * len(self.experiments)
        return [
            self._failures[index]
            if best is None or index in self._failures
            else EpochResult(self.epoch, mean_losses[index], [scores[index] for scores in validations], best)
            for index, best in enumerate(self.best_scores)
        ]

    def _train_batches(self, batches: BatchSequence) -> list[Tensor]:
        """Take one optimizer step for each batch, and return each step's losses (K,)."""
        phase, losses = self.sampler.phases[batches.phase_index], []
        if phase.reset_optimizer and batches.indices_in_phase_S[0] == 0:
            self.optimizer.reset()
        rows_SKB, row_weights_SB = torch.from_numpy(batches.rows_SKB), self._to_device(batches.row_weights_SB)
        inputs = rows_SKB.to(self.device), row_weights_SB, self._draw_dropout_offsets(batches)
        for *batch, learning_rates_K1, ema_weights_K1 in zip(*inputs, *self._get_schedules(batches), strict=True):
            loss_K, gradient_KP = self._retry_on_oom(len(batch[1]), self._compute_gradient, phase.step, *batch)
            is_finite_K1 = self.scaler.unscale(gradient_KP) if self.scaler else None
            self.objective.add_penalty_gradient(batches.phase_index, self.parameters_KP, gradient_KP)
            self.optimizer.step(gradient_KP, learning_rates_K1, is_finite_K1)
            self.ema_parameters_KP.lerp_(self.parameters_KP, ema_weights_K1)
            losses.append(loss_K)
        return losses

    def _get_schedules(self, batches: BatchSequence) -> tuple[Tensor, Tensor]:
        """Return the learning rates and the weights of the moving average, each of shape (S, K, 1)."""
        configs, step_count = [each.train for each in self.experiments], len(self.sampler)
        rates, warmup, averaging = np.array([(c.learning_rate, c.warmup, c.averaging) for c in configs]).T[..., None]
        restarts = self.sampler.phases[batches.phase_index].reset_lr_schedule
        steps_S11 = 1 + (batches.indices_in_phase_S if restarts else batches.indices_S)[:, None, None]
        factors = compute_noam_factor(steps_S11, np.maximum(1, np.round(warmup * step_count)))
        # The span is short at first, so that the average forgets the initial parameters.
        spans = np.maximum(1, np.minimum(averaging * step_count, (batches.indices_S[:, None, None] + 1) / 3))
        with np.errstate(over="ignore"):  # a rate beyond fp32 diverges, like any other that is too high
            return self._to_device(rates * factors), self._to_device(1 / spans)

    def _draw_dropout_offsets(self, batches: BatchSequence) -> Tensor:
        """Return offsets of shape (S, R, B)."""
        get_noise_table(self.labels.device)  # created here, outside vmap
        batch_count, _, batch_size = batches.rows_SKB.shape
        shape, first_index = (batch_count, self.stack.member_count, batch_size), int(batches.indices_S[0])
        generators = (np.random.default_rng([seed, first_index, 2]) for seed in get_batch_seeds(self.experiments))
        offsets_SKMB = torch.from_numpy(np.stack([each.integers(OFFSET_COUNT, size=shape) for each in generators], 1))
        return offsets_SKMB.to(self.device).expand(-1, len(self.experiments), -1, -1).flatten(1, 2)

    def _compute_gradient(
        self, step: int | None, rows_KB: Tensor, row_weights_B: Tensor, offsets_RB: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the batch's mean of w·ℓ (K,), and its gradient (K, P), summed over micro-batches."""
        inputs, steps = (self.inputs, slice(None)) if step is None else (self.inputs[: step + 1], slice(step, step + 1))
        run_indices_K1 = torch.arange(len(self.experiments), device=self.device)[:, None]
        self.stack.round_parameters()
        totals = None
        micro_batches = (tensor.split(self.micro_batch_size, -1) for tensor in (rows_KB, row_weights_B, offsets_RB))
        for rows, row_weights, offsets in zip(*micro_batches, strict=True):
            outputs, auxiliary_loss_B = self.stack.forward_train(inputs, rows, step, offsets, self._dropout_rates_R)
            weights_KBT = self.sample_weights_KNT[run_indices_K1, rows, steps]
            losses_KB = (self.loss(outputs, self.labels[rows]) * weights_KBT).mean(2)
            if auxiliary_loss_B is not None:
                losses_KB = losses_KB + auxiliary_loss_B.float()
            loss_K = (losses_KB * row_weights).sum(1)
            scaled_loss_K = loss_K * self.scaler.scales_K1[:, 0] if self.scaler else loss_K
            gradients = torch.autograd.grad(scaled_loss_K.sum(), self.stack.parameters, materialize_grads=True)
            gradient_KP = torch.cat([gradient.reshape(len(offsets), -1) for gradient in gradients], 1).float()
            loss_K, gradient_KP = loss_K.detach(), gradient_KP.view_as(self.parameters_KP)
            totals = (loss_K, gradient_KP) if totals is None else (totals[0] + loss_K, totals[1].add_(gradient_KP))
        assert totals is not None
        return totals

    def _predict(self, stack: NetworkStack) -> Floats:
        """Return the validation predictions of all runs, (K, instance, step, output)."""
        row_count = min(len(self.data.val), get_inference_row_count(self.device, len(self.experiments)))
        target = self.data.schema.target
        return self._retry_on_oom(
            row_count, lambda: infer(stack.predict, self.val_inputs, target, min(self.micro_batch_size, row_count))
        )

    def _validate(self) -> dict[int, Score]:
        """Score the averaged parameters of the runs that have not failed, and keep those that improved."""
        scores, improved_indices = {}, []
        for index, predictions in enumerate(self._predict(self._ema_stack)):
            if index in self._failures:
                continue
            try:
                if not np.isfinite(predictions).all():
                    raise DivergenceError.from_learning_rate(self.experiments[index].train.learning_rate)
                scores[index] = self.reward(predictions, self.data.val)
            except MmtRayError as error:  # a custom metric can reject one run's predictions too
                self._failures[index] = RunFailure(error.with_traceback(None))  # whose frames would keep `self` alive
                continue
            if (best := self.best_scores[index]) is None or scores[index].reward >= best.reward:
                self.best_scores[index] = scores[index]
                improved_indices.append(index)
        self.best_parameters_KP[improved_indices] = self.ema_parameters_KP[improved_indices]
        return scores

    def _compute_fisher(self, rows_KS: Ints, step: int) -> Tensor:
        stack, rows = NetworkStack(self.network, self.parameters_KP), torch.from_numpy(rows_KS).to(self.device)
        arguments = stack, self.loss, self.inputs[: step + 1], self.labels, rows, step
        return self._retry_on_oom(rows.shape[1], lambda: compute_fisher(*arguments, self.micro_batch_size))

    def _retry_on_oom[T, **P](self, row_count: int, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `function` on up to `row_count` rows, and halve `micro_batch_size` while the GPU runs out of memory."""
        while True:
            try:
                return function(*args, **kwargs)
            except torch.OutOfMemoryError:
                if (failed_size := min(row_count, self.micro_batch_size)) == 1:
                    raise
                self.micro_batch_size = failed_size // 2
            torch.cuda.empty_cache()  # outside the handler, where the failed attempt's tensors are unreferenced

    def predict_validation(self) -> Floats:
        with devices.use_threads(self.experiments[0].train.threads), devices.disable_cudnn():
            return self._predict(NetworkStack(self.network, self.best_parameters_KP))

    def get_predictor(self, index: int) -> NeuralPredictor:
        network, experiment = copy.deepcopy(self.network).cpu(), self.experiments[index]
        vector_to_parameters(self.best_parameters_KP[index].to("cpu", copy=True), network.parameters())
        return NeuralPredictor(network, experiment.model, self.data.schema, experiment.train.threads)

    def _get_state(self) -> dict[str, Tensor]:
        """Return the tensors of all runs, by their names in a checkpoint."""
        parameters = {"theta": self.parameters_KP, "average": self.ema_parameters_KP, "best": self.best_parameters_KP}
        return parameters | self.optimizer.state | self.objective.state

    def save_checkpoint(self, index: int) -> bytes:
        best, scaler = self.best_scores[index], self.scaler.get_state(index) if self.scaler else {}
        metadata = {"epoch": self.epoch, "best": best and asdict(best), "scaler": scaler, "batched": self.is_batched}
        arrays = {name: tensor[index].cpu().numpy() for name, tensor in self._get_state().items()}
        return safetensors.numpy.save({"notes": np.frombuffer(json.dumps(metadata).encode(), np.uint8), **arrays})

    def load_checkpoint(self, index: int, checkpoint: bytes) -> None:
        arrays, state = safetensors.numpy.load(checkpoint), self._get_state()
        metadata = json.loads(arrays.pop("notes").tobytes())
        self.epoch, self.best_scores[index] = metadata["epoch"], metadata["best"] and Score(**metadata["best"])
        self.is_batched |= metadata.get("batched", False)
        if self.scaler and metadata["scaler"]:
            self.scaler.set_state(index, metadata["scaler"])
        for name, array in arrays.items():
            if name not in state:
                state[name] = self.objective.state[name] = torch.zeros_like(self.parameters_KP)
            state[name][index] = torch.from_numpy(array)
