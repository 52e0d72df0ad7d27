"""Operation graphs: conversion from SymPy, derivatives, bounds and sparse factors. Nothing here knows the solver."""
