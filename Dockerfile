# A worker image for Dataflow: pass it as --sdk_container_image. The tag is Beam's pinned version.
FROM apache/beam_python3.13_sdk:2.79.0
COPY setup.py pyproject.toml constraints.txt /beamctr/
COPY schemas /beamctr/schemas
COPY pipeline /beamctr/pipeline
RUN pip install --no-cache-dir --constraint /beamctr/constraints.txt /beamctr
