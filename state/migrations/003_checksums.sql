-- Format 1 stored these blobs without a checksum. The others have zlib's or a digest.
UPDATE regions SET definition = add_checksum(definition);
UPDATE snapshots SET state = add_checksum(state);
UPDATE trajectories SET array = add_checksum(array);
UPDATE alerts SET message = add_checksum(message);
UPDATE scores SET score = add_checksum(score);

-- Every tick looks for messages that are newer than the region's DetectEpisodes snapshot.
CREATE INDEX alerts_by_region ON alerts (region, hour);
