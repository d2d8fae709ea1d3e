package api

// DescribeLogDirs, v0 to v4.
//
// A broker has one folder, and describes its own replicas, in a standby too. Sizes leave out the
// journal and the tails that were set aside. Only a leader knows the high watermark, so no lag is given.

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/stream"
	"github.com/holdfast/holdfast/internal/vfs"
)

func (s *Server) handleDescribeLogDirs(_ context.Context, c *call, req *kmsg.DescribeLogDirsRequest) reply {
	if c.tooManyNames(len(req.Topics)) {
		return nil
	}
	if err := c.need(kmsg.ACLOperationDescribe, theCluster); err != nil {
		return ready(&kmsg.DescribeLogDirsResponse{ErrorCode: errorCode(err)})
	}
	asked := make(map[string][]int32)
	for _, t := range req.Topics {
		asked[t.Topic] = append(asked[t.Topic], t.Partitions...)
	}
	return func() kmsg.Response {
		dir := kmsg.NewDescribeLogDirsResponseDir()
		dir.Dir = s.cfg.Self.DataDir
		var err error
		if dir.TotalBytes, dir.UsableBytes, err = vfs.Space(dir.Dir); err != nil {
			dir.ErrorCode = kerr.KafkaStorageError.Code
		}
		for _, topic := range s.cfg.Metadata.View().Topics() {
			answer, wanted := kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name}, asked[topic.Name]
			slices.Sort(wanted)
			for i := range int32(topic.Partitions()) {
				if _, named := slices.BinarySearch(wanted, i); !named && req.Topics != nil {
					continue
				}
				if size, here := s.cfg.Replicas.Size(stream.Partition{Topic: topic.ID, Index: i}); here {
					answer.Partitions = append(answer.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: i, Size: size})
				}
			}
			if len(answer.Partitions) > 0 {
				dir.Topics = append(dir.Topics, answer)
			}
		}
		return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
	}
}
