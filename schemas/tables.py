"""What the stages find in one image. A results folder adds the image's key to every row."""

import pyarrow as pa


def column(name: str, kind: pa.DataType, description: str) -> pa.Field:
    return pa.field(name, kind, metadata={"description": description})


SUMMARY = pa.schema(
    [
        column("columns", pa.int32(), "Width of the image, px"),
        column("rows", pa.int32(), "Height of the image, px"),
        column("field_x", pa.float32(), "Centre of the field of view, px"),
        column("field_y", pa.float32(), "Centre of the field of view, px"),
        column("field_diameter", pa.float32(), "Longest side of the field of view, px"),
        column("field_area", pa.float32(), "Area of the field of view, px²"),
        column("scale", pa.float32(), "Working pixels for each pixel of the image"),
        column("polarity", pa.string(), "Vessels are `dark` or `bright`"),
        column("quality", pa.float32(), "0 to 1; falls with blur and bad exposure"),
        column("gradable", pa.bool_(), "Whether the image shows a retina well enough to be measured"),
        column("reason", pa.string(), "Why the image is not gradable; null when it is"),
        column("vessel_length", pa.float32(), "Length of all segments, px"),
    ]
)

POINTS = pa.schema(
    [
        column("segment", pa.int32(), "The point's segment, from 0 within the image"),
        column("x", pa.float32(), "To the right, px; pixel centres are whole numbers"),
        column("y", pa.float32(), "Down, px"),
        column("direction", pa.float32(), "Tangent towards the next point, radians from +x to +y, −π to π"),
        column("width", pa.float32(), "Full width of the cross-section at half its depth, px"),
        column("mask_width", pa.float32(), "Width that an observer would paint, px; masks are drawn with it"),
        column("lrv", pa.float32(), "Likelihood ratio vesselness (Sofka and Stewart, equation 11)"),
        column("ridge_distance", pa.float32(), "Squared Mahalanobis distance (Wu et al., equation 24)"),
        column("score", pa.float32(), "Probability that the point is on a vessel's centerline"),
    ]
)

SEGMENTS = pa.schema(
    [
        column("segment", pa.int32(), "From 0 within the image"),
        column("vessel", pa.int32(), "Shared by the segments that continue one another through junctions"),
        column("start_node", pa.int32(), "Node at the first point: a `junctions` row, or else a free end"),
        column("end_node", pa.int32(), "Node at the last point"),
        column("length", pa.float32(), "Arc length, px"),
        column("width", pa.float32(), "Median width of its points, px"),
        column("score", pa.float32(), "Mean score of its points"),
    ]
)

JUNCTIONS = pa.schema(
    [
        column("node", pa.int32(), "As in the segments' `start_node` and `end_node`"),
        column("x", pa.float32(), "To the right, px"),
        column("y", pa.float32(), "Down, px"),
        column("kind", pa.string(), "`bifurcation` or `crossing`"),
    ]
)
