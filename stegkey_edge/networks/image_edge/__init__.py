"""The `edge` image family: a fitted transform codec, a keyed embedding and a trained refiner."""

from stegkey_edge.networks.image_edge.network import ImageEdge

__all__ = ["ImageEdge"]
