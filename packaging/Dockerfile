# cargo xtask package && docker build -t ams -f packaging/Dockerfile target/package
# The host agent needs nothing else. Other images take the binary with COPY --from=ams.
FROM scratch
COPY ams /usr/bin/ams
ENTRYPOINT ["/usr/bin/ams"]
CMD ["serve"]
