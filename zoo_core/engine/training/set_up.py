"""From a request to a run that is ready for its first step."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from zoo_core.engine.data import data_name
from zoo_core.engine.processes import Team
from zoo_core.engine.training import start
from zoo_core.engine.training.batches import Batches
from zoo_core.engine.training.learner import Learner, Objective
from zoo_core.engine.training.loop import Run
from zoo_core.engine.training.request import Request
from zoo_core.engine.training.run_folder import RunState
from zoo_core.engine.training.teacher import Imitation, Teacher
from zoo_core.engine.training.view_items import as_views
from zoo_core.messages import ZooError, say
from zoo_core.models.checkpoint import Config, Provenance
from zoo_core.models.network import make_loss
from zoo_core.models.recipe import complete, flatten
from zoo_core.models.torch_runtime import keep_freed_memory, native_bfloat16, pick_device
from zoo_core.parts.contracts import Part, Tensors
from zoo_core.tasks.fitting import Preprocess
from zoo_core.tasks.sampling import Sampling
from zoo_core.tasks.settings import TrainSettings


def _accelerator(device_name: str) -> Accelerator:
    device = pick_device(device_name)
    if device.type == "cuda" and "LOCAL_RANK" not in os.environ:
        os.environ["ACCELERATE_TORCH_DEVICE"] = str(device)
    unused = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    return Accelerator(cpu=device.type == "cpu", kwargs_handlers=[unused])


def _resumed(request: Request, identity: dict[str, Any], state: RunState) -> RunState:
    if odd := [key for key, value in identity.items() if state.identity.get(key) != value]:
        raise ZooError(f"The run in {request.out} cannot be resumed with another {', '.join(odd[:5])}.")
    say(f"Resuming at step {state.step}.")
    return (
        replace(state, minutes=request.minutes, epochs=request.epochs) if request.minutes or request.epochs else state
    )


def set_up(
    request: Request,
    provenance: Provenance,
    earlier: tuple[RunState, Tensors] | None,
    scratch: Path,
    began: float,
    team: Team,
) -> Run:
    source, accelerator = request.model, _accelerator(request.model.executor.device)
    keep_freed_memory()
    recipe, views = complete(source.recipe), vars(source.viewer.viewing)
    make_loss(recipe, source.network, len(source.classes))  # a misfit shows before the data is read
    data = start.gather_data(source, request.data, request.fraction, request.seed)
    recipe["views"] = views | {"projection": "auto"}  # a later flat photo must not be taken for a sphere
    recipe["preprocess"] = recipe["preprocess"] | {"grey": start.all_grey(data.train)}
    if recipe["preprocess"]["grey"]:
        say("The pictures are grey, so this model will turn colour pictures grey too.")
    settings = TrainSettings(**recipe["train"])
    fitting = replace(source.fitting, preprocess=Preprocess(**recipe["preprocess"]))
    sampler = source.task.sampler(Sampling(as_views(source, data.train, scratch), data.classes, settings, fitting))

    torch.manual_seed(request.seed)
    network, pretrained = start.first_network(source, recipe, data.classes, request.lender)
    loss = make_loss(recipe, network, len(data.classes))
    if not earlier:  # seeded, so every process finds the same
        targets = sampler.targets_at_input_size()
        for part in (module for module in (*network.modules(), *loss.modules()) if isinstance(module, Part)):
            part.prepare(targets)
    native = native_bfloat16(accelerator.device)
    teacher = Teacher(request.teacher, sampler, accelerator.device, native) if request.teacher else None
    specs = network.backbone.specs if network.backbone else []
    imitation = Imitation(specs, teacher.channels, settings.teacher_weight) if teacher else None
    learner = Learner(Objective(network, loss, imitation), settings, pretrained, accelerator)

    identity = flatten(recipe) | {"classes": data.classes, "number of pictures": len(sampler)}
    identity |= {"teacher": request.teacher, "seed": request.seed}
    if earlier:
        state = _resumed(request, identity, earlier[0])
        learner.restore(earlier[1])
    else:
        state = RunState(
            identity=identity, seed=request.seed, minutes=request.minutes, epochs=request.epochs or settings.epochs
        )
        if settings.precision != "auto" or not native or accelerator.mixed_precision != "no":
            state.bfloat16 = settings.precision == "bfloat16"
        elif request.minutes is None:  # a trial would let the clock decide the weights
            state.bfloat16 = True
    learner.begin()

    accelerator.wait_for_everyone()
    size = min(settings.batch, max(2, len(sampler)))
    batches = Batches(sampler, size, request.seed, accelerator.process_index, accelerator.num_processes)
    val = data.val if request.validate else []
    config, val_name = Config(recipe, data.classes, provenance), f"{data_name(request.data[0])} val"
    return Run(
        request.out,
        config,
        state,
        learner,
        batches,
        teacher,
        val,
        val_name,
        views,
        team,
        began - state.seconds,
    )
