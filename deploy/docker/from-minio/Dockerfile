# MinIO's own images have been withdrawn, so its server and its client come from conda-forge.
FROM condaforge/miniforge3
RUN conda create --yes --prefix /opt/minio minio-server minio-client
ENV PATH=/opt/minio/bin:$PATH
COPY copy.sh /
ENTRYPOINT ["bash", "/copy.sh"]
