"""A spotter on TV-L1 flow, leaving one subject out, on all cores: `python spotter.py MANIFEST.csv YUNET.onnx`.

As in SOFTNet's code, the face is cropped to 128x128 at its place in the first frame.
"""

import csv
import sys
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from joblib import Parallel, delayed
from scipy.signal import find_peaks
from torch import nn

WINDOW, HALF_EVENT, STEPS = 64, 5, 450


def measure(path, yunet):
    cv2.setNumThreads(1)
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame)
    detector = cv2.FaceDetectorYN.create(yunet, "", frames[0].shape[1::-1], 0.3)
    faces = next(found for frame in frames if (found := detector.detect(frame)[1]) is not None)
    x, y, width, height = faces[0, :4].clip(0).astype(int)
    greys = (cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in frames)
    crops = [cv2.resize(grey[y : y + height, x : x + width], (128, 128)) for grey in greys]
    method = cv2.optflow.DualTVL1OpticalFlow_create()
    flows = (method.calc(*pair, None) for pair in pairwise(crops))
    cells = np.array([cv2.resize(flow, (8, 8), interpolation=cv2.INTER_AREA) for flow in flows])
    cells -= np.median(cells, (1, 2), keepdims=True)
    return np.pad(np.arcsinh(cells.reshape(len(cells), -1) / 0.15), ((1, WINDOW), (0, 0))).T


def count_fold(videos, subject):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    inputs = torch.cat([torch.tensor(flow) for whose, flow, _ in videos if whose != subject], 1)
    bells = [
        sum((np.exp(-((np.arange(flow.shape[1]) - (a + b) / 2) ** 2) / 8) for a, b in true), np.zeros(flow.shape[1]))
        for whose, flow, true in videos
        if whose != subject
    ]
    targets = torch.tensor(np.concatenate(bells)).float().clamp(max=1)
    layers = [(nn.LazyConv1d(64, 3, padding=step, dilation=step), nn.ReLU()) for step in (1, 1, 2, 4, 8)]
    network = nn.Sequential(*(layer for pair in layers for layer in pair), nn.Conv1d(64, 1, 1))
    network(inputs[:, :WINDOW])
    optimizer = torch.optim.AdamW(network.parameters(), 0.002)
    for _ in range(STEPS):
        places = torch.randint(len(targets) - WINDOW, (32, 1)) + torch.arange(WINDOW)
        logits = network(inputs[:, places].transpose(0, 1))[:, 0]
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, targets[places]).backward()
        optimizer.step()
    hits = events = 0
    for whose, flow, true in videos:
        if whose == subject:
            peaks = find_peaks(network(torch.tensor(flow))[0].sigmoid().detach(), 0.3, distance=2 * HALF_EVENT)[0]
            for a, b in true:
                shared = np.minimum(peaks + HALF_EVENT, b) - np.maximum(peaks - HALF_EVENT, a) + 1
                hits += (3 * shared >= b - a + 2 * HALF_EVENT + 2).any()
            events += len(peaks) + len(true)
    return hits, events


manifest = Path(sys.argv[1])
truth = defaultdict(list)
for row in csv.DictReader(manifest.open()):
    truth[row["subject"], row["path"]] += [(int(row["onset"]), int(row["offset"]))] if row["onset"] else []
flows = Parallel(-1)(delayed(measure)(manifest.parent / path, sys.argv[2]) for _, path in truth)
videos = [(subject, flow, true) for ((subject, _), true), flow in zip(truth.items(), flows, strict=True)]
hits, events = np.sum(Parallel(-1)(delayed(count_fold)(videos, one) for one in {whose for whose, _ in truth}), 0)
print(f"{2 * hits / events:.4f}")
