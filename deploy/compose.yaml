# One host: watches a folder, on all the cores, with no network.
#   PHOTOGRAPHS=/data/cohort RESULTS=/data/results OWNER=$(id -u):$(id -g) docker compose -f deploy/compose.yaml up
name: raypipe
services:
  raypipe:
    image: raypipe:0.8.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: run /photographs --out /results --watch
    user: ${OWNER:?the user and group that may write the results, as 1000:1000}
    volumes:
      - ${PHOTOGRAPHS:?the folder to watch}:/photographs:ro
      - ${RESULTS:?the results folder, which must exist}:/results
      - kernels:/kernels
    tmpfs: [/tmp]
    shm_size: 32gb # a ceiling: Ray's object store wants 512 MiB for each core, and fills little of it
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
volumes:
  kernels:
