"""Devices that pixels can be read to."""

from cucim._slides.devices import Device, DeviceType

__all__ = ["Device", "DeviceType"]
